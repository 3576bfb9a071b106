"""What goes on disk: run directories, checkpoints and agent files. All are arrays and JSON; none is pickle."""
