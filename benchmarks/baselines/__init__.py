"""What Light is compared with, each written as an expert would."""
