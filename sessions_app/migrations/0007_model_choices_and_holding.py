from typing import Any

from django.db import migrations, models


def postpone_switches(apps: Any, schema_editor: Any) -> None:
    """A queued prompt used to switch its session's model at once. Now it does when it starts."""
    turns, sessions = (apps.get_model("sessions_app", name).objects for name in ("Turn", "Session"))
    queued = turns.filter(position=None, session__source="native").order_by("created_at", "pk")
    with_a_queue = sessions.filter(pk__in=queued.values("session")).exclude(current_turn=None)
    for session in with_a_queue.select_related("current_turn"):
        before = {"model": session.current_turn.model, "variant": session.current_turn.variant}
        if before == {"model": session.model, "variant": session.variant}:
            continue
        sessions.filter(pk=session.pk).update(**before)
        for turn in list(queued.filter(session=session).values("pk", "model", "variant")):
            choice = {"model": turn["model"], "variant": turn["variant"]}
            if choice != before:
                turns.filter(pk=turn["pk"]).update(model_choice=choice)
            before = choice


class Migration(migrations.Migration):

    dependencies = [
        ("sessions_app", "0006_neutral_originals"),
    ]

    operations = [
        migrations.AddField(
            model_name='turn',
            name='keeps_holding',
            field=models.BooleanField(default=False, help_text='It is dismissed, and the turns behind it stay held.'),
        ),
        migrations.AddField(
            model_name='turn',
            name='model_choice',
            field=models.JSONField(blank=True, default=dict, help_text='The model and variant that its prompt named. The rest follows the session.'),
        ),
        migrations.RunPython(postpone_switches, migrations.RunPython.noop),
    ]
