from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate


class RecordConfig(AppConfig):
    name = "sessions_app"
    verbose_name = "Record"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from sessions_app import planner, precedence, triggers
        from sessions_app.lifecycle.summaries import finished, need_changed
        from sessions_app.webhooks.messages import on_finished, on_need_changed

        post_migrate.connect(triggers.install, sender=self)
        post_migrate.connect(planner.install, sender=self)
        connection_created.connect(precedence.install)
        need_changed.connect(on_need_changed)
        finished.connect(on_finished)
