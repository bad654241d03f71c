"""Doctests run in every module that has them. Others are not imported, as some need an extra."""


def pytest_ignore_collect(collection_path):
    is_source = collection_path.suffix == ".py" and "tests" not in collection_path.parts[-3:]
    return True if is_source and ">>>" not in collection_path.read_text("utf-8") else None
