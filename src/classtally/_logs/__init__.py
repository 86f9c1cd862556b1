"""Files to Arrow batches to a state. Only `score` and `plan` may be imported without pyarrow."""
