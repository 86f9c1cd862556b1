"""The truth in one file and the predictions in another: joined by a key, or laid side by side."""
