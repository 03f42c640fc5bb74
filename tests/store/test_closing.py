"""After Ctrl-C the main thread closes the store, while other threads may still be using it."""

import asyncio
import subprocess
import sys

from llmeval.api.blocking import wait_for

RACE = """
import contextlib, sys, threading
from llmeval.core.errors import StoreError
from llmeval.store.database import Database

def work(db, begun):
    with contextlib.suppress(StoreError):
        while True:
            with db.transaction() as connection:
                begun.set()
                connection.executemany("INSERT INTO t VALUES (?)", [[n] for n in range(50)])
            list(db.rows("SELECT * FROM t LIMIT 200"))

def busy():
    db, begun = Database(None), threading.Event()
    db.define("CREATE TABLE t (n)")
    (thread := threading.Thread(target=work, args=[db, begun], daemon=True)).start()
    begun.wait()
    return db, thread

for _ in range(50):
    db, thread = busy()
    db.close()
    thread.join(2)
busy()  # which is left for the exit to close
"""


def test_closing_a_store_that_another_thread_uses_does_not_crash():
    ended = subprocess.run([sys.executable, "-c", RACE], capture_output=True, timeout=200)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_work_left_behind_has_ended_before_the_caller_goes_on():
    stored, tasks = [], []

    async def draft():
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(1.2)  # longer than the loop's thread is waited for
            stored.append("its calls")

    async def serve():
        tasks.append(asyncio.create_task(draft()))
        await asyncio.sleep(0)

    wait_for(serve())
    assert stored == ["its calls"]
