from tests.pages import conftest as pages
from tests.review import conftest as review
from tests.review import test_screens

operator, viewer = pages.operator, pages.viewer
agent, projects, source = review.agent, review.projects, review.source
finish = test_screens.finish
