# Tests run these in other processes. Importing them to look for doctests would need every framework.
collect_ignore_glob = ["*_ranks.py", "keras_checks.py"]
