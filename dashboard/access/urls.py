from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from dashboard.access import links, views

urlpatterns = [
    path("login/", LoginView.as_view(template_name="access/login.html"), name="login"),
    path("logout/", login_not_required(LogoutView.as_view()), name="logout"),
    path(f"{links.PREFIX}<str:secret>/", views.sign_in, name="sign_in"),
    path("account/", views.account, name="account"),
    path("account/password/", views.set_password, name="set_password"),
    path("account/tokens/", views.create_token, name="create_token"),
    path("account/tokens/<int:token_id>/revoke/", views.revoke_token, name="revoke_token"),
]
