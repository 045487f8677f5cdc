from django.contrib import admin

from leaderboard.accounts.forms import AdminLoginForm

admin.site.login_form = AdminLoginForm
