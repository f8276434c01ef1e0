"""What a run leaves behind: its folder, the record of what made it, and its Weights & Biases run."""
