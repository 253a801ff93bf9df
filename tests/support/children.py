"""Real processes that cost a fork and no start-up."""

import multiprocessing
import os
import time
import traceback

import outlive

FORK = multiprocessing.get_context("fork")


class Child:
    """Runs `function(child)`. The two ends talk with `tell` and `hear`."""

    def __init__(self, function):
        self._pipe, theirs = FORK.Pipe()
        self._process = FORK.Process(target=self._main, args=(function, theirs))
        self._process.start()
        self.pid = self._process.pid
        theirs.close()

    def _main(self, function, pipe):
        self._pipe.close()
        self._pipe = pipe
        try:
            self.tell(function(self))
        except outlive.OutliveError as error:
            self.tell(error.code)
        except BaseException:
            self.tell(AssertionError(traceback.format_exc()))

    def tell(self, value=None):
        self._pipe.send(value)

    def hear(self):
        """The next thing told. The last is what the function returned, or its refusal's code."""
        assert self._pipe.poll(90), "the other end said nothing"
        value = self._pipe.recv()
        if isinstance(value, AssertionError):
            raise value
        return value

    def hang(self, value=None):
        """In the child: say that it got here, and wait to be killed."""
        self.tell(value)
        while True:
            time.sleep(0.1)  # Python misses a signal that comes just before a wait, until it ends

    def signal(self, number):
        os.kill(self.pid, number)

    def join(self):
        self._process.join()
        return self._process.exitcode

    def kill(self):
        self._process.kill()
        self.join()


class Children:
    """Children that each open the workspace for themselves. The fixture kills what is left."""

    def __init__(self, workspace, store):
        self._workspace, self._store = workspace, store
        self._started = []

    def fork(self, function):
        self._started.append(Child(function))
        return self._started[-1]

    def start(self, function, **options):
        """Run `function(graph, child)`."""

        def main(child):
            with outlive.open(self._workspace, store=self._store, **options) as graph:
                return function(graph, child)

        return self.fork(main)

    def race(self, functions, rounds=(None,), **options):
        """Call each `function(graph, round)` at once. Gives every round's values or codes."""
        barrier = FORK.Barrier(len(functions))

        def racer(function):
            def run(graph, child):
                answers = []
                for each in rounds:
                    barrier.wait(60)
                    try:
                        answers.append(function(graph, each))
                    except outlive.OutliveError as error:
                        answers.append(error.code)
                return answers

            return self.start(run, **options)

        return list(zip(*[child.hear() for child in list(map(racer, functions))], strict=True))

    def close(self):
        for child in self._started:
            child.kill()
