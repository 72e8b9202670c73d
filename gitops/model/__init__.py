"""The frozen values that the stages pass to each other. Imports no other part of the product."""
