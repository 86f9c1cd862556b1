from classtally._cli.main import run

if __name__ == "__main__":  # Dask's worker processes import this module again
    run()
