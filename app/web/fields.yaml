# The descriptions of fields in the OpenAPI document, by the schemas that have them. In a name, * is any text.
# The first entry that fits a field holds, so the last section is for the fields that mean the same everywhere.
# tests/web/test_descriptions.py fails on a reply's field that has none, and on an entry that is not used.

# Predictions

PredictReply:
  predictions: One answer for each item, in the order of the items.
  classes: With `include` of `classes`, the calibration's classes in their order, or null if it has none.
PredictReply Recorded:
  columns: For a file, the columns that were taken for a field of another name.
PredictReply Decision *Record:
  adaptive: Present if the thresholds follow the outcomes, so that the long-run bound replaces the calibration's guarantee.
Prediction Decision *Record:
  id: The prediction's id, by which its record is read and its outcome is sent.
  item_id: The `id` that you gave the item; null if it had none, or was erased.
  condition: >-
    `empty` if the answer holds nothing, or a set short of all classes holds only `uncalibrated` ones; `oversized` if it
    is over the policy's limit, or an infinite threshold kept it from ruling anything out; otherwise `ok`.
    Under `accepted_error`, an answer that is not accepted is `empty`.
  action: >-
    The policy's advice, which never alters the answer: `accept` it, `abstain`, hand it to a person for `review`, or use
    `best_guess`. Only `accepted_error` bounds the error among accepted answers.
  by_alpha: The answers at the predictor's `extra_alphas`, in ascending order of alpha. They are nested.
  spot_check: Present if this accepted answer was drawn to join the review queue.
  best_guess: Under the action of that name, the model's top class or point prediction. It has no guarantee.
  p_values: >-
    If they were asked for, each class's conformal p-value, in the order of the classes. The set holds the classes whose
    p-value exceeds alpha. It is not the probability that the class is right.
  uncalibrated: Under `condition_on` of `class`, the classes that are in the set only for lack of examples.
Prediction Decision *Record AtAlpha:
  set: The classes that were not ruled out, in the order of the classes; or the candidates, best first, which are null once erased.
  size: The number of classes or candidates in `set`.
  interval: For a regression, the values that were not ruled out; null if there are none.
  width: The interval's width before rounding and the tie tolerance move its ends; 0 if it is empty.
Interval:
  lower: The lower end, which may be `"-Infinity"`.
  upper: The upper end, which may be `"Infinity"`.
  closed: Present, as false, if the ends do not belong to the interval, which randomised ties can cause.

# Records

Decision *Record:
  strata: Under `condition_on` of `class`, each class's threshold.
  adjustment: For an adaptive answer, the number of the newest adjustment that its thresholds counted; 0 before the first.
"*Record":
  input: The item as it was stored. Outputs that the score does not read are not kept.
  outcome: The true label that was sent for it; null until there is one, and for a key without the scope `audit`.
  review: The reviewer's decision; null until there is one.
"*Record ExampleView":
  draws: The random draws that were made for this row, which replay uses again.
  erased: Present if this row's person was erased.
QueuedRecord:
  prediction_id: The same as `id`.
  status: It is `open` until someone decides it, and then `resolved`.
Replay:
  matches: Whether the replayed threshold, answer and action are those that were recorded.
  recorded: The answer as it was stored.
  replayed: The answer as it was computed again from the stored scores, input and draws.
RowView Item Example:
  id: Your own id for the row.
RowView ExampleView Item Example:
  probabilities: The model's probability for each class. A list is in the order of the classes.
  scores: For the score `precomputed`, a number for each class, of which larger means a worse fit.
  candidates: For the score `candidates`, the answers that the model offered, each with its score.
  prediction: The model's point prediction.
  scale: The model's estimate of the size of this prediction's error.
  lower: The model's lower quantile.
  upper: The model's upper quantile.
  weight: Under `weighted`, how much likelier this input is in service than among the examples.
  group: The segment that the row belongs to.
  unit: What was sampled independently, such as a patient. A person is erased by this name.
RowView ExampleView Item:
  metadata: Your own object for the audit record. Only items have one.
ExampleView:
  id: Your own id for the example; or its row's number from 0, if it had none or was erased.
  label: The true class, number or list of labels. It is null for a label that is none of the classes.
  score: How badly the true label fits the outputs; under `multilabel`, a list with one for each true label.
CandidateView:
  label: The candidate; null once erased.
  score: The model's score for it, of which higher is better.
Draws:
  own_mass: The uniform draw that says how much of a class's own part counts in its score.
  tie: The uniform draw that breaks a tie with the threshold.
  sampled: Under `per_unit` of `sample`, whether this example was drawn to stand for its unit.
  spot_check: A uniform draw. An accepted answer is checked if it is below the policy's `spot_check`.
Day:
  day: The date, in UTC.
  predictions: The number of that day's predictions that are in the database.
  version: An opaque text that changes whenever that day's export would.
Checkpoint:
  format: The version of the checkpoint's form.
  seal: The number of the newest seal in the chain; 0 if there is none.
  hash: That seal's SHA-256 hash, which also covers all earlier seals.
  sealed_at: When that seal was made; null if there is none.

# Calibrations

CalibrationView:
  id: The calibration's id, which a predictor's PUT takes as `calibration_id`.
  classes_declared: Whether the order of the classes is declared, which outputs by position need.
  example_count: The number of stored examples. It exceeds `n` where several share a unit.
  strata: Under `condition_on`, the threshold of each group or class; otherwise null.
  accepted: Under `accepted_error`, what the threshold accepts among the examples; otherwise null.
  guarantee: What is promised of new answers, and on which assumptions.
  diagnostics: How the threshold does on the examples themselves. It is no promise about new inputs.
  digest: A hash of the settings and the examples, by which a repeat is recognised; null once an example was erased.
CalibrationView Stratum Decision *Record:
  n: The number of calibration scores behind the threshold. Under `per_unit`, it counts units.
  k: The threshold's rank among those scores, from the smallest; above `n`, the threshold is infinite. It is null where no one rank applies.
  threshold: >-
    An answer holds the outcomes that score at most this, and `"Infinity"` rules nothing out. Under `accepted_error`, an
    answer is accepted if it scores strictly less. It is null where there is no single threshold.
  tied_at_threshold: The number of examples that score exactly the threshold; null where that does not apply.
  tie_tolerance: A score this close to the threshold counts as equal to it; null where there is no single threshold.
  threshold_draw: Under randomised ties, the draw of the example at the threshold, with which a tied item's draw is compared.
  lower_threshold: Under `signed_residual`, the lower side's threshold. `threshold` is then the upper side's.
  lower_tie_tolerance: Under `signed_residual`, the lower side's tie tolerance.
Stratum:
  name: The group or class that has this threshold.
Guarantee:
  target: What is covered, which is an `outcome`, all rows of a `unit`, a share of the true `labels`, or the `accepted_answers`.
  conditional_on: Whether the promise holds within each `group` or each `class`; null if it holds only overall.
  confidence: The probability, over the examples, that the promise holds for this very calibration; null if it holds on average over calibrations.
  coverage_at_least: It is 1 − alpha, the bound on coverage under the assumptions in `statement`. It promises nothing for one input.
  statement: The promise in words, with its assumptions.
Guarantee Stratum:
  coverage_at_most: Under randomised ties, k/(n + 1), which average coverage does not exceed; otherwise null.
Guarantee Stratum Plan:
  realised_coverage_90: >-
    The range in which the true coverage of a calibration of this size falls nine times in ten, if the examples are
    independent and have no ties. A calibration has null where no one rank applies.
Guarantee Plan:
  min_n: The fewest examples that can give a finite threshold; under `accepted_error`, that can let anything be accepted.
Accepted PointView:
  count: The number of examples that the threshold accepts.
  errors: How many of those are wrong.
  share: The accepted share of the examples.
  error_at_most: >-
    With the stated confidence, the error among accepted answers is at most this, if the examples and new inputs are
    independent draws from one source. It is null where there is no bound.
PointView:
  threshold: An answer is accepted if it scores strictly less than this.
TradeOff:
  n: The number of examples that the bounds rest on. Under `per_unit`, it counts units.
  confidence: The probability, over the examples, that all the points' bounds hold together.
  points: The thresholds to choose from, the strictest first.

# Observed figures

Coverage:
  estimate: The observed share.
  lower: The lower end of its 95% Clopper–Pearson interval, which takes the rows as independent.
  upper: The upper end of that interval.
Slice:
  name: The class, group, size, range of widths, action or period's start that the slice stands for.
  count: The number of answers in the slice.
Slice AtAlphaCoverage WrongAnswers:
  labelled: How many of these answers have a true label that counts towards the figures.
Slice AtAlphaCoverage Diagnostics Report:
  coverage: >-
    The share of the labelled answers that hold their true label, with a 95% interval; null if there are none.
    Under `accepted_error`, only accepted answers count, and under `multilabel` each counts by its share of true labels.
Diagnostics Result Report:
  by_class: The coverage of each true class.
  by_group: The coverage of each group.
  by_size: The coverage at each size of set, or range of widths.
  omitted: A list shows at most the 1,000 slices with the most misses. This counts the others, by the list's name.
Diagnostics Report:
  single_class: How often the sets of exactly one class are wrong, which plain coverage does not bound.
Diagnostics Result Sizes:
  empty_rate: The share of the answers that are empty.
Diagnostics Result Course Period:
  mean_size: For sets, their mean size.
Diagnostics Result:
  mean_width: For intervals, their mean width.
WrongAnswers:
  count: The number of sets of one class.
WrongAnswers SpotChecks:
  errors: How many of those with a label are wrong.
  error_rate: The share of those with a label that are wrong, with a 95% interval; null if none has one.
Sizes:
  mean: The mean size of the sets, or width of the intervals; null without predictions.
  counts: The number of answers at each size, or range of widths.
SpotChecks:
  count: The number of accepted answers that were drawn for a check.
  decided: How many of them a reviewer has labelled. They are a fair sample only once all are decided.
Misses:
  never_offered: The misses in which no candidate was right.
  dropped: The misses in which a right candidate was offered, and left out of the set.

# Predictors

PredictorView RevisionView Preview:
  name: The predictor's name.
PredictorView:
  guarantee: Under `adapt`, the long-run promise that replaces the calibration's.
  retired: Whether no model is in service any more, so that predictions get 410.
  models: The model versions that are in service.
  serving: The revision that answers each of those models.
Policy:
  on_empty: The action for an answer whose condition is `empty`.
  max_size: A set with more members than this is `oversized`. Null means no limit.
  max_width: An interval that is wider than this is `oversized`. Null means no limit.
  on_oversized: The action for an answer whose condition is `oversized`.
  spot_check: The chance that an accepted answer also joins the review queue. Replies leave it out if it is 0.
Preview:
  adds_revision: Whether the PUT would change anything, and so add a revision.
  recent_predictions: How many of the model's latest predictions, up to 1,000, were answered both ways.
  before: How the model is served now; null if it is not in service.
  after: How it would be served after the PUT.
Service:
  fields: The fields that each item must hold.
  actions: How many of the recent predictions would get each action.
  refused: How many of the recent predictions would be refused, as far as their records show.
  mean_size: The mean size of the sets, or width of the intervals, that they would get; null if none is answered.
Service AlarmView:
  target: The calibration's 1 − alpha.

# Outcomes, reviews and reports

Recorded:
  recorded: The number of predictions whose label is new or has changed.
  skipped: Under `on_unknown` of `skip`, the number of outcomes that matched no prediction.
OutcomeView LabelView:
  label: The true class, number or list of labels that was sent.
  covered: Whether the answer held it; under `multilabel`, all of it.
  covered_share: Under `multilabel`, the share of the true labels that the set held.
  offered: Under `candidates`, whether a right answer was among the candidates at all.
  new_label: Present if the label is none of the classes, which counts as a miss.
OutcomeView:
  superseded: The labels that were sent earlier, and that this one replaced.
ReviewView:
  label: The label that the reviewer chose. It is not an outcome, and stays out of coverage.
  note: The reviewer's note; null if there is none, or it was erased.
Report:
  predictions: The number of predictions that the filters admit.
  labelled: How many of them have an outcome.
  labelled_share: The share of them that have an outcome; null without predictions.
  new_labels: How many of the outcomes are none of the classes.
  target: It is 1 − alpha of the newest calibration in view; null if there is none.
  accepted_share: The share of the predictions whose action is `accept`; null without predictions.
  by_alpha: The coverage at each of the extra alphas.
  adaptation: Where the newest adaptive calibration in view stands. Its counts run from its first adjustment.
  spot_checks: What reviewers found among the accepted answers that were drawn for a check.
  misses: Under `candidates`, why the misses happened.
  sizes: How large the answers are.
  actions: The number of predictions with each action.
  by_action: The coverage under each action.
  over_time: The coverage in each period, by the time of the prediction.
  period_seconds: The length of each period in `over_time`.
  drift: What the test for more frequent misses has found.
  open_alarms: The newest 20 open alarms of the calibrations in view.
Drift:
  status: >-
    `alarm` if a test has fired; `ok` if the evidence is too weak so far, which does not prove that there is no drift;
    `no_outcomes` if nothing has been tested; `not_applicable` if this calibration has no such test.
  message: The status in words, with any strata that fired.
  calibration_id: The calibration that was tested; null if none is in view.
  outcomes: The number of outcomes that were tested.
  evidence: It climbs from 0 to 1, where the alarm fires. It is not a probability.
  began_at: An estimate of when the change began, as the time of a prediction; null without an alarm.
  alarm_at: The time of the prediction whose outcome tipped the test; null without an alarm.
  alarm_after_outcomes: That outcome's place among those of the test that fired; null without an alarm.
  false_alarm_rate: >-
    A bound on the chance that this calibration ever raises an alarm without drift. It assumes true labels that arrive
    within `label_delay_seconds`, and that a miss is no likelier to be labelled than a hit.

# Adaptive thresholds

AdjustmentView:
  number: The adjustment's number under this predictor, which a prediction's record names in `adjustment`.
  strata: What it did in each group or class that it touched.
StepView:
  stratum: The group or class; null without `condition_on`.
  outcomes: The outcomes that were counted for the first time.
  corrections: The outcomes that replaced an earlier label.
  thresholds: The state of each alpha and side afterwards.
Counted:
  score: The score of the true label; null where a correction took the outcome out of this stratum.
  missed: For each of `thresholds`, whether the answer that was served missed the label.
  lag: The number of the stratum's outcomes that were counted since the threshold that answered this one was set.
  missed_before: For a correction, what `missed` was under the earlier label.
TrackView:
  side: Under `signed_residual`, the side of the interval. Each side has half of alpha.
  threshold: The threshold after the adjustment, before any widening for extra alphas.
  debt: The running excess of misses over the target, which never falls below minus `slack`. A higher debt raises the threshold.
  slack: The scale of the debt. The threshold is infinite while the debt is at least four times this.
TrackView Balance Adaptation:
  outcomes: The number of outcomes that were counted since the first adjustment.
  misses: How many of them were missed.
  allowed_misses: The most misses that the long-run bound allows among them. While it exceeds `outcomes`, the bound says nothing.
Adaptation:
  adjustment: The number of the newest adjustment in view; 0 before the first.
  by_alpha: The same counts for each of the extra alphas.
  strata: The number of groups or classes that have been adjusted.
  infinite_strata: How many of them have an infinite threshold now.
  infinite_alphas: The alphas at which a threshold is infinite now. That also widens the answers of every smaller alpha.
  stratum: The group or class that `over_time` shows, which is the one asked for, or else the one with the largest debt.
  over_time: Up to 100 values of that stratum's threshold, before any widening for extra alphas.
Moment:
  adjustment: The adjustment's number.
  threshold: The threshold after it; under `signed_residual`, the upper side's.
  lower_threshold: Under `signed_residual`, the lower side's threshold after it.
  outcomes: The stratum's outcomes up to and including it.
  misses: How many of those were missed.

# Before calibrating

Plan:
  tolerance: The distance from 1 − alpha that you allowed; null if you sent `n`.
  confidence: The `confidence` that you sent, or null.
  n: The number of examples that you sent, or else the least that meets the tolerance.
  k: The rank that the threshold would have among the `n` scores. Above `n`, the threshold is infinite.
  expected_coverage: It is k/(n + 1), the coverage on average over calibrations, for exchangeable examples without ties.
Splits:
  assignments: The name of each unit's part, in the order of `units`.
ComparisonView:
  id: The comparison's id.
  n: The number of examples that were sent.
  splits: How many times the examples were halved at random, to calibrate on one half and test on the other.
  results: The figures of each score. Under `accepted_error`, the largest `accepted_share` comes first.
Result:
  coverage: The share of the answers that held their true label; under `accepted_error`, of the accepted ones, and null if there were none.
  accepted_share: Under `accepted_error`, the share of the answers that were accepted.
Backtest:
  predictions: The number of rows that were predicted, which are all after the first `calibrate_on`.
  fixed: How a threshold that never changes did on those rows.
  adaptive: How a threshold that follows the outcomes did on them.
Course Period:
  coverage: The share of the answers that held their true label.
  median_width: For intervals, their median width.
  infinite_rate: The share of the answers that an infinite threshold gave.
Course:
  over_time: The same figures for up to 60 consecutive stretches of rows.
Period:
  first_row: The stretch's first row, counted from 0 among all the rows that were sent.
  rows: The number of rows in the stretch.
Errors:
  p: The chance that one trial is an error.
  n: The number of trials.
  expected_errors: The mean number of errors, which is n × p.
  probability_of_no_error: The chance that no trial is an error, which is (1 − p) to the power n.

# Alarms and webhooks

AlarmView:
  id: The alarm's id.
  stratum: The group or class whose test fired; null for a test of all outcomes together.
  cause: What was too frequent, which is misses among the `outcomes` or the `spot_checks`, or `new_labels`; or an adaptive `infinite_threshold`.
  status: It is `open` until someone has `acknowledged` it, later labels have `retracted` it, or a retirement or a later calibration has `superseded` it.
  fired_at: When the alarm was stored.
  began_at: An estimate of when the change began, as the time of a prediction. It is a good `since` for recalibrating.
  tipped_at: The time of the prediction whose outcome tipped the test.
  outcomes: The number of outcomes from `began_at` to `tipped_at`.
  coverage: >-
    The share of them that were covered; under `new_labels`, that are among the classes. That stretch was picked for
    being bad, so the true coverage is usually higher.
  closed_at: When it was closed; null while it is open.
  closed_by: The name of the key that acknowledged it; otherwise null.
  note: The note that came with its closing, or null.
Webhook*:
  id: The webhook's id.
  url: The address to which events are posted.
  events: The kinds of event that it gets.
WebhookWithSecret:
  secret: The secret that signs each delivery. It is shown only this once.
DeliveryView:
  id: The delivery's id, which each of its attempts has as the header `webhook-id`.
  type: The kind of event.
  status: It is `pending` until the receiver answers with a 2xx and it is `delivered`, or the retries end and it has `failed`.
  attempts: The number of attempts so far.
  last_attempt_at: When it was last tried; null before the first attempt.
  next_attempt_at: When it is due to be tried next; null unless it is pending.
  response_status: The HTTP status that the last attempt got; null if it got none.
  error: Why the last attempt failed, or null.

# Administration

Key*:
  id: The key's id, by which it is revoked.
  name: The name that records made with this key hold in `created_by`.
  scopes: What the key may do.
  revoked_at: When it was revoked; null while it is valid.
  project: The project that it belongs to. It is shown once there is a second project.
KeyWithSecret:
  secret: What a caller sends after `Bearer` in the header `Authorization`. It is shown only this once.
ProjectView:
  name: The project's name.
  keep_days: The number of days after which its predictions are removed; null keeps them.
  expiring: The number of its predictions that are already older than that.
ErasureView:
  id: The receipt's id; null for a dry run, whose counts say what would change.
  created_at: When the erasure was made; null for a dry run.
  by: The field by which the person was named. The name itself is not kept.
  predictions: The number of predictions that were erased.
  review_notes: The number of reviewers' notes that were erased.
  examples: The number of calibration examples that were erased.
  calibrations: The number of calibrations that were changed.
  comparisons: The number of comparisons that lost fingerprints.
  archived_predictions: The number of predictions that were erased in archive files, which only `coverset erase` reaches.
  archives_not_searched: The number of the project's archive files that were not searched, whether or not they hold the person.

# Pages, warnings and refusals

"*Page":
  items: The entries of this page.
  next: Send this as `cursor` to get the following page. It is null on the last one.
Notice:
  code: A fixed name for the kind of warning, such as `too_few_examples`.
  message: The warning in words, for people.
Problem:
  status: The HTTP status.
  title: The status's standard phrase.
  detail: What is wrong, in words for people.
  code: A fixed name for the kind of refusal, for programs to branch on.
  errors: Up to 20 bad values, each with its place.
  more_errors: The number of further bad values that were found before reading stopped.
FaultView:
  loc: The path to the bad value, as names of fields and positions from 0.
  message: What is wrong with it.
  line: Its line in a text file, counted from 1.
  column: Its column in a file.

# Requests

PredictRequest*:
  include: What to add to the reply, which may be each class's `p_values` and the calibration's `classes`.
NewComparison*:
  scores: The scores to compare, each as a name or as an object with its `name` and parameters.
OutcomeFields*:
  since: An `item_id` is looked for among the predictions from this time on (RFC 3339).
  until: An `item_id` is looked for among the predictions before this time (RFC 3339).
  on_unknown: Whether an id that matches no prediction is an `error`, or a row to `skip`.

# Fields that mean the same everywhere

CalibrationView Result *Record:
  score: The score's `name`, `version` and parameters. A score says how badly a label fits a row's outputs.
"*":
  created_at: When this was stored (RFC 3339, in UTC).
  created_by: The name of the key that made this; `admin` for the admin key, and null if no key was used.
  description: Your own note about this, if any.
  warnings: What deserves a look, although the request succeeded.
  predictor: The predictor's name.
  revision: The number of the predictor's revision, counted from 1.
  calibration_id: The id of the calibration that this rests on.
  prediction_id: The prediction's id.
  model_version: Your name for the model that gave the outputs. A threshold holds for that model only.
  task: The kind of problem, which follows from the score.
  alpha: The share of misses that is aimed at, so 0.1 asks for 90% coverage. Under `accepted_error`, it is the share of accepted answers that may be wrong.
  classes: The classes, in the order in which lists of outputs give them. Regressions and candidates have none.
  tie_rule: An outcome that scores exactly the threshold is let in under `inclusive`, and decided by a random draw under `randomized`.
  condition_on: If set, each `group` or each true `class` has a threshold of its own, and the guarantee holds within each.
  confidence: If set, the guarantee holds for this very calibration with this probability over independent examples, not just on average.
  weighted: Whether each example and item has a `weight`, which corrects for a known shift in the inputs.
  per_unit: If set, each `unit` gives one score, which is that of a random row under `sample`, and its largest under `max`.
  control: What alpha bounds, which is missed labels under `coverage`, and wrong accepted answers under `accepted_error`.
  only: Under `accepted_error`, the classes that may be accepted. Null means all.
  bounds: The lowest and the highest possible outcome, to which intervals are cut. Null leaves an end, or both, open.
  policy: The limits and actions that say what to do about an empty or oversized answer.
  label_delay_seconds: How long labels take. The drift test reads a prediction only once it is this old.
  adapt: Whether the thresholds follow the outcomes.
  extra_alphas: The further alphas at which each prediction is also answered, in `by_alpha`.
