"""The `local:` engine. Importing its modules imports torch."""
