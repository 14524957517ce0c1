"""`bagboost warmup`: fill the kernel cache."""

from time import perf_counter

from bagboost.cli.output import Reporter
from bagboost.warmup import warm_up_kernels


def run_warmup(reporter: Reporter) -> None:
    start_time = perf_counter()
    warm_up_kernels()
    seconds = perf_counter() - start_time
    reporter.print_result(f"The kernels are compiled and cached ({seconds:.1f} s).", seconds=seconds)
