"""Reports: from the plain data of `to_dict` to something to read. Labels always stay text."""
