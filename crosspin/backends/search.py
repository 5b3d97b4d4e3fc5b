"""Asking a backend about ever wider windows, until the photo registers."""

from collections.abc import Callable
from dataclasses import replace

from crosspin.backends.answer import Answer
from crosspin.backends.auto import with_networks
from crosspin.backends.protocol import Backend, Question
from crosspin.backends.window import EmptyWindow
from crosspin.hints import NETWORKS

# A second look is a second chance to be wrong, so it must do better than a first one to count.
CLOSER_CONFIDENCE = 0.3


def search(name: str, backends: Callable[[str], Backend], questions: list[Question]) -> Answer:
    """`questions` differ only in their windows, narrowest first."""
    answers: list[tuple[Answer, Question]] = []
    for question in questions:
        try:
            if name in NETWORKS:  # A network cannot tell that it missed.
                return question.ask(backends(name))
            answer = _match(backends("match"), question)
        except EmptyWindow:
            if answers or question is not questions[-1]:
                continue
            raise
        if answer.registered:
            return answer
        answers.append((answer, question))
    answer, question = max(answers, key=lambda asked: asked[0].confidence or 0)
    return (
        with_networks(answer, [question.ask(backends(network)) for network in NETWORKS]) if name == "auto" else answer
    )


def _match(matcher: Backend, question: Question) -> Answer:
    answer, closer = question.ask(matcher), question.window.closer()
    if answer.registered or answer.ambiguous or closer is None:
        return answer
    second = replace(question, window=closer).ask(matcher)
    better = (second.confidence or 0) > max(answer.confidence or 0, CLOSER_CONFIDENCE)
    return second if second.registered or better else answer
