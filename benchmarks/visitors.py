"""Eight visitors at once, each on a town of their own: are the answers theirs, and does memory level off?

python benchmarks/visitors.py [CLICKS_EACH]
"""

import math
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gradio_client import Client, handle_file
from serving import memory_gb, serve

from crosspin.evaluation.cases import read_cases
from crosspin.training.data.example import draw_example

VISITORS = 8


def main(clicks: int, root: Path) -> None:
    for number in range(VISITORS):
        draw_example(root / str(number), 20 + number, "drone")
    memory: list[float] = []
    with serve() as (address, process):

        def visit(number: int) -> int:
            client, right = Client(address, verbose=False, analytics_enabled=False), 0
            cases = read_cases(root / str(number) / "cases.csv")
            for click in range(clicks):
                case = cases[click % len(cases)]
                x, y = case.click[0] + click / 100, case.click[1]
                found = client.predict(handle_file(case.photo), x, y, handle_file(case.reference), api_name="/locate")
                right += found["click_x"] == x and math.dist((found["x"], found["y"]), case.true_point or ()) < 20
                memory.append(memory_gb(process))
            return right

        started = time.perf_counter()
        with ThreadPoolExecutor(VISITORS) as pool:
            right = sum(pool.map(visit, range(VISITORS)))
        print(f"{right} of {len(memory)} within 5 m, in {time.perf_counter() - started:.0f} s")
        print(f"peak {memory_gb(process, 'VmHWM'):.2f} GB")
    print("GB after each eighth:", *(f"{value:.2f}" for value in memory[clicks - 1 :: clicks]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 50, Path(scratch))
