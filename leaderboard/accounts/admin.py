from django.contrib import admin

from leaderboard.accounts.login import AdminLoginForm

admin.site.login_form = AdminLoginForm
