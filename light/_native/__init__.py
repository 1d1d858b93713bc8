"""What setup.py compiles from csrc/."""
