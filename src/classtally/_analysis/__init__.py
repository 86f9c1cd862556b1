"""What reads several results and says why they differ."""
