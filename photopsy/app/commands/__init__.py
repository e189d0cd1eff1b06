"""The commands, by subject. Each imports its workflow when it runs, so that `--help` is instant."""
