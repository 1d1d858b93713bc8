"""The commands: the only code that prints, or sets the environment."""
