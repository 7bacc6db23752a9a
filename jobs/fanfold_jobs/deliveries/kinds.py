"""The kinds of delivery. A file gets the first that it asks for, or else the last."""

from fanfold_jobs.deliveries.email.delivery import MailDeliveryTable
from fanfold_jobs.deliveries.http import HttpDeliveryTable
from fanfold_jobs.deliveries.python import PythonDeliveryTable

DeliveryKind = PythonDeliveryTable | MailDeliveryTable | HttpDeliveryTable
