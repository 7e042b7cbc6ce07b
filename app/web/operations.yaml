# What the OpenAPI document says beyond the routes' docstrings. Tags are shown in this order.
# An operation's `refusals` are those that refusals.py cannot tell from its shape.

introduction: |
  Coverset turns a model's outputs into prediction sets and intervals, and keeps a durable record of every answer.

  1. **Calibrate.** Send the model's outputs on labelled, held-out examples to
     [`POST /v1/calibrations`](#/Calibrations/create_calibration).
  2. **Publish.** Send the calibration's `id` to
     [`PUT /v1/predictors/{name}`](#/Predictors/put_predictor), under a name of your choice.
  3. **Predict.** Send the model's outputs on new inputs to
     [`POST /v1/predictors/{name}/predict`](#/Predicting/predict).

  The demo (`coverset demo`) has taken the first two steps for the predictor `digits`. To try the third, open Predict
  below, and press **Try it out** and then **Execute**. If the service has a key, give it under **Authorize** first.

tags:
  Predicting: Get a set or an interval for each of a model's outputs.
  Calibrations: A calibration fixes a threshold from a model's outputs on labelled examples.
  Predictors: A predictor is the name that callers use, with a calibration and a policy behind it.
  After predicting: Send the true labels, see how often the answers held them, and calibrate again.
  Reviews: People decide the predictions that a policy hands to them.
  Audit: Find, export and replay the records of past answers.
  Before calibrating: Plan how many examples to label, split them, and try out scores and thresholds.
  Alarms: An alarm is stored when misses become more frequent than a calibration can explain.
  Webhooks: Have the service tell another one about alarms and revisions.
  Keys: Give each caller a key with only the scopes that it needs.
  Several teams, and retention: Projects keep teams apart, and say how long predictions are kept.
  Erasure: Remove what ties records to one person.
  Health: These are the probes for an orchestrator, and the metrics for Prometheus.
  Probability lab: See how errors add up among independent trials.

operations:
  predict:
    description: >-
      The examples are for the demo's predictor `digits`, whose model `digits-1` gives a probability for each digit
      from 0 to 9. To send a file, choose `multipart/form-data` beside "Request body". With
      `Accept: application/vnd.apache.arrow.stream`, the reply is an Arrow stream with a row for each item;
      refusals stay JSON.
    refusals: [model_mismatch, retired, erased]
  create_calibration:
    refusals: [development_data_reused, erased, duplicate_id, repeated_unit]
  list_calibrations: {description: "Lists the calibrations, newest first."}
  get_calibration: {description: "Gives a calibration's threshold, guarantee, diagnostics and warnings."}
  put_predictor:
    description: In the example, replace `calibration_id` with the `id` of a calibration of yours.
    refusals: [model_mismatch]
  get_predictor: {description: "Gives the newest revision, and the revision that serves each model."}
  list_predictors: {description: "Lists the predictors, also those that are retired."}
  list_revisions: {description: "Lists a predictor's revisions, newest first."}
  record_outcomes:
    refusals: [erased, ambiguous_item]
  recalibrate:
    refusals: [model_mismatch, development_data_reused, incomplete_outcomes, erased, repeated_unit]
  decide_review:
    refusals: [not_in_review, already_reviewed, archived, expired, erased]
  list_predictions: {description: "Lists the records that match all of the filters, newest first."}
  get_prediction:
    refusals: [archived, expired]
  replay_prediction:
    refusals: [archived, expired]
  run_backtest:
    refusals: [duplicate_id, repeated_unit]
  create_comparison:
    refusals: [erased, duplicate_id, repeated_unit]
  list_comparisons: {description: "Lists the comparisons, newest first."}
  get_comparison: {description: Gives a comparison with the results of each score.}
  list_alarms: {description: "Lists the alarms, open and closed, newest first."}
  get_alarm: {description: "Gives an alarm, with when the change most likely began."}
  acknowledge_alarm:
    refusals: [alarm_closed]
  list_webhooks: {description: "Lists the webhooks, without their secrets."}
  list_deliveries: {description: "Lists a webhook's deliveries of the last 14 days, newest first."}
  list_keys: {description: "Lists the keys, also those that are revoked, without their secrets."}
  list_projects: {description: "Lists the projects, newest first, with `default` last."}
  list_erasures: {description: "Lists the receipts of erasures, newest first. A receipt does not name its person."}
  ready:
    refusals: [storage_unavailable]
