"""The functions behind the commands, and their terminal output."""
