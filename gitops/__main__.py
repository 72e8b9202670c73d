"""`python -m gitops`."""

import os
import sys

from gitops.cli.main import main

# Python puts the working directory first, where a repository's own state/ would hide the store's package.
sys.path.sort(key=lambda entry: entry == os.getcwd())
main()
