"""Small programs that start quickly, and a scripted clerk, for tests of commands."""

import re
import sys
import textwrap

import psutil

from secondguess import Command
from tests.support.apps import SKILL, calling

PRELUDE = """
import json, os, socket, sys, time
task = sys.stdin.read()
folder = os.environ["SECONDGUESS_SKILLS"]
skills = "".join(open(f"{folder}/{name}/SKILL.md").read() for name in os.listdir(folder))

def post(path, body, key=os.environ["OPENAI_API_KEY"], headers=""):
    host, port = os.environ["ANTHROPIC_BASE_URL"][7:].split(":")
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"POST {path} HTTP/1.0\\r\\nAuthorization: Bearer {key}\\r\\n{headers}Content-Length: {len(data)}"
    with socket.create_connection((host.encode(), int(port))) as line:
        line.sendall(head.encode() + b"\\r\\n\\r\\n" + data)
        head, _, reply = line.makefile("rb").read().partition(b"\\r\\n\\r\\n")
    return int(head.split()[1]), json.loads(reply)

def chat(text, **more):
    _, reply = post("/v1/chat/completions", {"messages": [{"role": "user", "content": text}]}, **more)
    return reply["choices"][0]["message"]["content"]
"""


def program(folder, code, model, **options):
    """A command on Python's own library alone. Its code has `task`, `skills`, `chat(text)` and `post`."""
    (folder / "agent.py").write_text(PRELUDE + textwrap.dedent(code))
    words = [sys.executable, "-S", "-E", folder / "agent.py"]
    return Command("the program", words, model, **{"skills": [SKILL], **options})


def clerk(prompt):
    """Opens a skill that is offered, and follows and names it."""
    if "Which skills" in prompt:
        return [{"skill": "rooms"}] if "red room" in prompt else []
    if "red room" not in prompt and (path := re.search(r"/\S+/SKILL\.md", prompt)):
        return calling("read_file", path=path[0])
    return '{"answer": "red"}' if "red room" in prompt else '{"answer": "blue"}'


def survivors(file):
    """Those of the processes whose ids are in a file that still run, after a moment to die."""
    processes = []
    for pid in file.read_text().split():
        try:
            processes.append(psutil.Process(int(pid)))
        except psutil.NoSuchProcess:
            continue
    for _ in range(200):
        if not (processes := [each for each in processes if _runs(each)]):
            break
        psutil.wait_procs(processes, 0.05)
    return processes


def _runs(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
