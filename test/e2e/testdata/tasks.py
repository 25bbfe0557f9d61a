"""A Celery application. Run as a script, it sends tasks and prints their results."""
import os

from celery import Celery

app = Celery("tasks", broker=os.environ["BROKER"], backend="rpc://")


@app.task(name="add")
def add(a, b):
    return a + b


if __name__ == "__main__":
    print("plain", [r.get(timeout=20) for r in [add.delay(i, i) for i in range(5)]])
    # The worker holds these unacknowledged, and must raise its prefetch to see past them.
    later = [add.apply_async((i, i), countdown=3600) for i in range(10)]
    print("immediate", add.delay(40, 2).get(timeout=20))
    print("countdown", add.apply_async((3, 4), countdown=0.2).get(timeout=20))
    print("still waiting", sum(not r.ready() for r in later))
