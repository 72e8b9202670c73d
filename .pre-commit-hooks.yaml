- id: gitops
  name: gitops dry run
  description: Check that the manifests would sync.
  entry: gitops sync . --dry-run
  language: python
  # Objects depend on each other, and a deleted file can break the rest, so the whole tree is checked each time.
  pass_filenames: false
  always_run: true
