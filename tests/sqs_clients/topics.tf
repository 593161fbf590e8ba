terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}

variable "endpoint" {
  type = string
}

# An HTTP endpoint that confirms its subscriptions.
variable "hook" {
  type = string
}

variable "filtered" {
  type = bool
}

provider "aws" {
  skip_metadata_api_check = true

  endpoints {
    sns = var.endpoint
    sqs = var.endpoint
    iam = var.endpoint
    sts = var.endpoint
  }
}

resource "aws_sns_topic" "orders" {
  name              = "orders"
  display_name      = "Orders & returns"
  signature_version = 2
  tracing_config    = "Active"
  kms_master_key_id = "alias/aws/sns"
  tags              = { team = "shop", "cost centre" = "" }
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Principal = { Service = "s3.amazonaws.com" }, Action = "sns:Publish", Resource = "*" }]
  })
  delivery_policy = jsonencode({
    http = {
      defaultHealthyRetryPolicy    = { minDelayTarget = 5, maxDelayTarget = 30, numRetries = 4, backoffFunction = "linear" }
      defaultThrottlePolicy        = { maxReceivesPerSecond = 10 }
      disableSubscriptionOverrides = false
    }
  })
}

resource "aws_sns_topic" "events" {
  name                        = "events.fifo"
  fifo_topic                  = true
  content_based_deduplication = true
  fifo_throughput_scope       = "MessageGroup"
}

resource "aws_sns_topic" "alerts" {
  name = "alerts"
}

# Destroying this puts the default policy back.
resource "aws_sns_topic_policy" "alerts" {
  arn = aws_sns_topic.alerts.arn
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Principal = { Service = "cloudwatch.amazonaws.com" }
      Action    = "sns:Publish"
      Resource  = aws_sns_topic.alerts.arn
    }]
  })
}

resource "aws_sqs_queue" "orders" {
  name = "orders"
}

resource "aws_sqs_queue" "undelivered" {
  name = "undelivered"
}

resource "aws_sqs_queue" "events" {
  name       = "events.fifo"
  fifo_queue = true
}

resource "aws_sns_topic_subscription" "by_attributes" {
  topic_arn            = aws_sns_topic.orders.arn
  protocol             = "sqs"
  endpoint             = aws_sqs_queue.orders.arn
  raw_message_delivery = true
  filter_policy        = var.filtered ? jsonencode({ kind = ["paid"], total = [{ numeric = [">=", 10.5] }] }) : null
  redrive_policy       = jsonencode({ deadLetterTargetArn = aws_sqs_queue.undelivered.arn })
}

resource "aws_sns_topic_subscription" "by_body" {
  topic_arn           = aws_sns_topic.events.arn
  protocol            = "sqs"
  endpoint            = aws_sqs_queue.events.arn
  filter_policy       = var.filtered ? jsonencode({ order = { country = [{ anything-but = ["DE"] }] } }) : null
  filter_policy_scope = var.filtered ? "MessageBody" : null
}

resource "aws_sns_topic_subscription" "hook" {
  topic_arn              = aws_sns_topic.orders.arn
  protocol               = "http"
  endpoint               = var.hook
  endpoint_auto_confirms = true
  delivery_policy = jsonencode({
    healthyRetryPolicy = { minDelayTarget = 2, maxDelayTarget = 20, numRetries = 5, backoffFunction = "exponential" }
    requestPolicy      = { headerContentType = "application/json" }
  })

  lifecycle {
    postcondition {
      condition     = !self.pending_confirmation
      error_message = "The endpoint's confirmation was not taken."
    }
  }
}

resource "aws_sns_topic_subscription" "mail" {
  for_each  = toset(["email", "email-json"])
  topic_arn = aws_sns_topic.alerts.arn
  protocol  = each.key
  endpoint  = "ops@example.com"
}

resource "aws_sns_topic_subscription" "text" {
  topic_arn = aws_sns_topic.alerts.arn
  protocol  = "sms"
  endpoint  = "+12025550123"
}
