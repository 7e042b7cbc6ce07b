# The examples of the OpenAPI document, by operation ("METHOD path status") and then by name.
# tests/web/test_openapi.py sends them in this order to a service that holds the demo, and compares the replies.
# Swagger UI presets one path for all of an operation's examples, so they must agree on it.

GET /v1/plan 200:
  For 199 examples: {parameters: {alpha: 0.1, n: 199}}

GET /v1/lab/errors 200:
  Ten trials: {parameters: {p: 0.1, n: 10}}

POST /v1/splits 200:
  Customers:
    body: {units: [c-1, c-2, c-1, c-3], fractions: {development: 0.5, calibration: 0.5}, seed: 1}
    reply: {assignments: [development, calibration, development, development]}

POST /v1/comparisons 201:
  Two scores:
    body:
      <<: &recipe {model_version: router-1, alpha: 0.2, classes: [bug, billing]}
      scores: [lac, {name: aps, own_mass: full}]
      examples:
        - {id: january-1, probabilities: [1, 0], label: bug}
        - {id: january-2, probabilities: [0.9375, 0.0625], label: bug}
        - {id: january-3, probabilities: [0.875, 0.125], label: bug}
        - {id: january-4, probabilities: [0.75, 0.25], label: bug}
        - {id: january-5, probabilities: [0.625, 0.375], label: bug}
        - {id: january-6, probabilities: [0.5, 0.5], label: bug}
        - {id: january-7, probabilities: [0.375, 0.625], label: bug}
        - {id: january-8, probabilities: [0.25, 0.75], label: bug}
  From a file:
    form:
      <<: *recipe
      scores: [lac, aps]
      file: "id,label,p_bug,p_billing\nfebruary-1,bug,0.9,0.1\nfebruary-2,bug,0.4,0.6\n\
        february-3,billing,0.2,0.8\nfebruary-4,billing,0.3,0.7\n"

POST /v1/backtests 200:
  A growing series:
    body:
      <<: &trial {model_version: rentals-1, score: absolute_residual, alpha: 0.4, calibrate_on: 2, every: 1, delay: 0}
      examples: [{prediction: 30, label: 31}, {prediction: 30, label: 28}, {prediction: 30, label: 36},
        {prediction: 30, label: 35}]
  From a file:
    form: {<<: *trial, file: "prediction,label\n30,31\n30,28\n30,36\n30,35\n"}

POST /v1/calibrations 201:
  Classes:
    body:
      <<: *recipe
      score: lac
      examples:
        - {id: march-1, probabilities: [0.9375, 0.0625], label: bug}
        - {id: march-2, probabilities: [0.875, 0.125], label: bug}
        - {id: march-3, probabilities: [0.75, 0.25], label: bug}
        - {id: march-4, probabilities: [0.375, 0.625], label: bug}
    reply: {
      id: &calibration cal_331fec93b945f623, created_at: "2027-01-01T08:03:15.422398Z", created_by: admin,
      description: null, task: classification, score: &lac {name: lac, version: 1}, classes_declared: true,
      <<: [*recipe,
        &rule {tie_rule: inclusive, condition_on: null, confidence: null, weighted: false, per_unit: null,
          control: coverage, only: null, bounds: null},
        {n: 4, k: 4, threshold: 0.625, tied_at_threshold: 1, tie_tolerance: 0.0}],
      example_count: 4, strata: null, accepted: null,
      guarantee: {
        target: outcome, conditional_on: null, confidence: null, coverage_at_least: 0.8,
        coverage_at_most: null, realised_coverage_90: [0.4729, 0.9873], min_n: 4,
        statement: "If the examples and new inputs are exchangeable, an answer holds the true outcome with
          probability at least 80%, on average over calibration samples and new inputs. This promises
          nothing for one input, one class, one group, or the answers that a policy accepts."},
      diagnostics: {
        coverage: &all_four {estimate: 1.0, lower: 0.3976, upper: 1.0}, empty_rate: 0.0,
        by_class: [
          {name: bug, count: 4, labelled: 4, coverage: *all_four},
          {name: billing, count: 0, labelled: 0, coverage: null}],
        by_group: [],
        by_size: [
          {name: 1, count: 3, labelled: 3, coverage: {estimate: 1.0, lower: 0.2924, upper: 1.0}},
          {name: 2, count: 1, labelled: 1, coverage: {estimate: 1.0, lower: 0.025, upper: 1.0}}],
        single_class: {count: 3, labelled: 3, errors: 0, error_rate: {estimate: 0.0, lower: 0.0, upper: 0.7076}},
        mean_size: 1.25},
      warnings: [], digest: "sha256:145fb26cba5a803445b4796ec66e3fc45adadebf0da2fe6031da35109437b313"}
  Numbers:
    body: {model_version: eta-1, score: absolute_residual, alpha: 0.2, examples: [
      {prediction: 30, label: 31}, {prediction: 30, label: 28},
      {prediction: 30, label: 33}, {prediction: 30, label: 24}]}
  From a stored one:
    body: {from: *calibration, alpha: 0.4}
  From a file:
    form:
      <<: *recipe
      score: lac
      file: "id,label,p_bug,p_billing\napril-1,bug,0.9,0.1\napril-2,bug,0.4,0.6\n\
        april-3,billing,0.2,0.8\napril-4,billing,0.3,0.7\n"

PUT /v1/predictors/{name} 201:
  With a policy:
    parameters: {name: router}
    body: {calibration_id: *calibration, policy: {max_size: 1, on_oversized: review}}
    reply: {
      <<: &revision {
        name: router, revision: 1, calibration_id: *calibration, model_version: router-1,
        policy: {on_empty: abstain, max_size: 1, max_width: null, on_oversized: review},
        label_delay_seconds: 0, adapt: false, extra_alphas: [],
        created_at: "2027-01-01T08:03:15.525558Z", created_by: admin},
      task: classification, retired: false, models: [router-1], serving: [*revision], warnings: []}

POST /v1/predictors/{name}/predict 200:
  Three scanned digits:
    parameters: &digits {name: digits}
    body:
      model_version: digits-1
      items:
        - {id: scan-1, probabilities: [0, 0, 0, 0.95, 0, 0, 0, 0, 0.05, 0]}
        - {id: scan-2, probabilities: [0, 0.5, 0, 0, 0, 0, 0, 0.5, 0, 0]}
        - &scan {id: scan-3, probabilities: [0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1], metadata: {page: 12}}
    reply: {
      <<: &served {predictor: digits, revision: 1, calibration_id: cal_331fec92e998fa58, alpha: 0.05},
      predictions: [
        {id: pred_331fec93c72a92de_0, item_id: scan-1, set: [3], size: 1, condition: ok, action: accept},
        {id: pred_331fec93c72a92de_1, item_id: scan-2, set: [1, 7], size: 2, condition: oversized, action: abstain},
        &answer {id: &flagged pred_331fec93c72a92de_2, item_id: scan-3, set: [], size: 0, condition: empty,
          action: review}]}
  From a file:
    parameters: *digits
    form:
      model_version: digits-1
      file: "id,p_0,p_1,p_2,p_3,p_4,p_5,p_6,p_7,p_8,p_9\nscan-4,0.9,0,0,0,0,0,0.1,0,0,0\n"
  With model_version in the query:
    parameters: {name: digits, model_version: digits-1}
    csv: "id,p_0,p_1,p_2,p_3,p_4,p_5,p_6,p_7,p_8,p_9\nscan-5,0,0,0,0,0.8,0,0,0,0,0.2\n"

POST /v1/predictors/{name}/outcomes 200:
  A label that the demo has sent already:
    parameters: *digits
    body: {outcomes: [{item_id: image-745, label: 1}]}
    reply: {recorded: 0}
  After the example of Predict:
    parameters: *digits
    body:
      outcomes: [{item_id: scan-1, label: 3}, {item_id: scan-2, label: 7}, {item_id: scan-3, label: 8}]
      all_matches: true
    reply: {recorded: 3}
  From a file: {parameters: *digits, form: {file: "item_id,label\nimage-52,7\n"}}
  A bare file: {parameters: *digits, csv: "item_id,label\nimage-338,6\n"}

GET /v1/predictors/{name} 200:
  The demo's digits: {parameters: *digits}

GET /v1/predictors/{name}/revisions 200:
  The demo's digits: {parameters: *digits}

GET /v1/predictors/{name}/adjustments 200:
  The demo's rentals: {parameters: {name: rentals}}

GET /v1/predictors/{name}/report 200:
  The demo's digits: {parameters: *digits}

GET /v1/predictors/{name}/report/slices 200:
  The demo's patients: {parameters: {name: diabetes}}

GET /v1/predictions/{id} 200:
  Labelled:
    parameters: {id: *flagged}
    reply: {
      <<: [*served, *rule, *answer], created_at: "2027-01-01T08:03:15.536210Z", created_by: admin,
      model_version: digits-1, classes: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9], score: *lac,
      n: 500, k: 476, threshold: 0.76252, tied_at_threshold: 1, tie_tolerance: 0.0,
      policy: {on_empty: review, max_size: 1, max_width: null, on_oversized: abstain},
      input: *scan, draws: {},
      outcome: {label: 8, covered: false, created_at: "2027-01-01T08:03:15.595593Z", created_by: admin,
        superseded: []},
      review: null}

POST /v1/reviews/{prediction_id} 201:
  With a note:
    parameters: {prediction_id: *flagged}
    body: &decision {label: 8, note: A smudged eight}
    reply: {<<: *decision, prediction_id: *flagged, created_at: "2027-01-01T08:03:15.676689Z", created_by: admin}

POST /v1/predictors/{name}/recalibrate 201:
  Since a change: {parameters: *digits, body: {since: "2020-01-01T00:00:00Z"}}

POST /v1/keys 201:
  For a caller:
    body: {name: helpdesk, scopes: [predict]}
    reply: {id: key_331fec93dfaddde2, name: helpdesk, scopes: [predict],
      created_at: "2027-01-01T08:03:15.737019Z", created_by: admin, revoked_at: null, secret: …}

POST /v1/erasures 201:
  One scan:
    body: {item_id: scan-3}
    reply: {id: era_331fec93e1a0c4d7, created_at: "2027-01-01T08:03:15.751204Z", created_by: admin, by: item_id,
      predictions: 1, review_notes: 1, examples: 1, calibrations: 1, comparisons: 0, archived_predictions: 0,
      archives_not_searched: 0}

PUT /v1/projects/{name} 201:
  With retention:
    parameters: {name: fraud}
    body: {keep_days: 90}
    reply: {name: fraud, keep_days: 90, expiring: 0}

POST /v1/webhooks 201:
  For alarms:
    body: &webhook {url: "https://hooks.example.com/coverset", events: [alarm.fired, alarm.closed]}
    reply: {<<: *webhook, id: whk_331fec93e4b2a1f0, created_at: "2027-01-01T08:03:15.774610Z", created_by: admin,
      secret: …}

POST /v1/alarms/{id}/acknowledge 200:
  With a note: {parameters: {id: alm_331fec93e8d07b21}, body: {note: A new model is on its way}}
