"""Finding logs, opening them, and cutting their text into chunks."""
