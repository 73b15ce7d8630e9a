"""A stand-in for ZeroGPU's `spaces`, on the CPU. As there, a function runs in a forked worker that
is reused, everything is pickled, a call has a time limit, and quota runs out."""

import contextvars
import math
import multiprocessing

quota = math.inf  # calls
request = contextvars.ContextVar("request", default=None)
calls = []  # the request that each was made for
workers = []


def GPU(duration):
    def decorate(task):
        pipes = []

        def serve(pipe):
            while True:
                pipe.send(task(*pipe.recv()))

        def call(*arguments):
            if len(calls) >= quota:
                raise RuntimeError("You have exceeded your GPU quota")
            calls.append(request.get())
            if not pipes:
                ours, theirs = multiprocessing.Pipe()
                fork = multiprocessing.get_context("fork")
                workers.append(fork.Process(target=serve, args=[theirs], daemon=True))
                workers[-1].start()
                pipes.append(ours)
            pipes[0].send(arguments)
            if not pipes[0].poll(max(duration, 60)):
                raise RuntimeError("GPU task aborted")
            return pipes[0].recv()

        return call

    return decorate
