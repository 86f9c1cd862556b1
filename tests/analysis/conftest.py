from tests.cli.conftest import files

__all__ = ["files"]
