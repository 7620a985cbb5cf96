"""Saying that a model may have learnt verdicts, and taking an engineer's word that it has not."""

import streamlit as st

from dlprio_core.insights.wording import number
from dlprio_core.review.audits import exposure
from dlprio_core.review.audits.versions import Version
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.web.widgets import buttons, markup


def draw(queue: ReviewQueue, version: Version | None) -> None:
    if version is None:
        return
    facts = queue.dataset, queue.store, version
    count = int((exposure.learnable(*facts) & ~exposure.trained_on(*facts)).sum())
    vouched = exposure.is_vouched(queue.store, version)
    if not count and not vouched:
        return
    with st.container(border=True):
        if vouched:
            markup.muted(f"An engineer has said that {version.name} learnt no verdict on the pool.")
            label = "Take that back"
        else:
            markup.muted(
                f"{version.name} came after the verdicts on {number(count, 'items')}, and may "
                "have been trained on them. They cannot speak for it; a fresh audit can."
            )
            label = "It was not trained on them"
        vouch = buttons.once(exposure.vouch, queue.store, version, not vouched)
        st.button(label, f"vouch-{version.key}-{vouched}", on_click=vouch)
