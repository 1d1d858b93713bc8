"""Each module has `run(quick) -> Iterator[Row]`, and `CORES` if it wants more than one."""
