"""With every source silenced, each route should score chance, 1/6, in a held fade as well.

python -m experiments.silenced_events
"""

import sagnac

if __name__ == "__main__":
    for fade in ({}, {"fading.depth_db": 30}):
        data = sagnac.simulate("paper", segments=900, settings={"events.gain": 0, "instrument.samples": 2500} | fade)
        results = sagnac.benchmark(data, report=False).results
        print(fade, results[["route", "accuracy", "accuracy_low", "accuracy_high"]].round(3), sep="\n", flush=True)
