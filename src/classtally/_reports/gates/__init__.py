"""Gates: conditions on metrics, such as `macro_f1.low>=0.8`. A gate holds only on evidence."""
