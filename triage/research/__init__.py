"""What a paper asks beyond one fit: importance, tuning, ablations and learning curves, worked out side by side."""
