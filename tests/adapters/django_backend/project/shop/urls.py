from shop.framework import task
from tplqueue_adapters.tasks import App

app = App()
urlpatterns = []


@task
def from_the_urls():
    return "found"


@app.task(queue="reports")
def app_task_from_the_urls() -> str:
    return "found too"
