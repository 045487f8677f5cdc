from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("accounts", "0002_browser_uploads")]

    operations = [migrations.DeleteModel("BrowserUploads"), migrations.DeleteModel("LoginCount")]
