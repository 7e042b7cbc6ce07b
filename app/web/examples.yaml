# The examples of the OpenAPI document, by operation ("METHOD path status") and then by name.
# tests/web/test_openapi.py sends them to a real service in this order, and compares the replies.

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
        &cutoff {n: 4, k: 4, threshold: 0.625, tied_at_threshold: 1, tie_tolerance: 0.0}],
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
    parameters: &router {name: router}
    body: {calibration_id: *calibration, policy: {max_size: 1, on_oversized: review}}
    reply: {
      <<: &revision {
        name: router, revision: 1, calibration_id: *calibration, model_version: router-1,
        policy: &policy {on_empty: abstain, max_size: 1, max_width: null, on_oversized: review},
        label_delay_seconds: 0, adapt: false, extra_alphas: [],
        created_at: "2027-01-01T08:03:15.525558Z", created_by: admin},
      task: classification, retired: false, models: [router-1], serving: [*revision], warnings: []}

POST /v1/predictors/{name}/predict 200:
  Two tickets:
    parameters: *router
    body:
      model_version: router-1
      items:
        - {id: ticket-1, probabilities: [0.9, 0.1]}
        - &ticket {id: ticket-2, probabilities: [0.5, 0.5], metadata: {subject: Charged twice}}
    reply: {predictor: router, revision: 1, calibration_id: *calibration, alpha: 0.2, predictions: [
      {id: pred_331fec93c72a92de_0, item_id: ticket-1, set: [bug], size: 1, condition: ok, action: accept},
      &answer {id: &flagged pred_331fec93c72a92de_1, item_id: ticket-2, set: [bug, billing], size: 2,
        condition: oversized, action: review}]}
  From a file:
    parameters: *router
    form: {model_version: router-1, file: "id,p_bug,p_billing\nticket-3,0.2,0.8\n"}
  With model_version in the query:
    parameters: {name: router, model_version: router-1}
    csv: "id,p_bug,p_billing\nticket-4,0.7,0.3\n"

POST /v1/predictors/{name}/outcomes 200:
  By your own ids:
    parameters: *router
    body: {outcomes: [{item_id: ticket-1, label: bug}, {item_id: ticket-2, label: billing}]}
    reply: {recorded: 2}
  From a file: {parameters: *router, form: {file: "item_id,label\nticket-3,billing\n"}}
  A bare file: {parameters: *router, csv: "item_id,label\nticket-4,bug\n"}

GET /v1/predictions/{id} 200:
  Labelled:
    parameters: {id: *flagged}
    reply: {
      <<: [*recipe, *rule, *cutoff, *answer], created_at: "2027-01-01T08:03:15.536210Z", created_by: admin,
      predictor: router, revision: 1, policy: *policy, calibration_id: *calibration, score: *lac,
      input: *ticket, draws: {},
      outcome: {label: billing, covered: true, created_at: "2027-01-01T08:03:15.595593Z", created_by: admin,
        superseded: []},
      review: null}

POST /v1/reviews/{prediction_id} 201:
  With a note:
    parameters: {prediction_id: *flagged}
    body: &decision {label: billing, note: A double charge}
    reply: {<<: *decision, prediction_id: *flagged, created_at: "2027-01-01T08:03:15.676689Z", created_by: admin}

POST /v1/predictors/{name}/recalibrate 201:
  Since a change: {parameters: *router, body: {since: "2020-01-01T00:00:00Z"}}

POST /v1/keys 201:
  For a caller:
    body: {name: helpdesk, scopes: [predict]}
    reply: {id: key_331fec93dfaddde2, name: helpdesk, scopes: [predict],
      created_at: "2027-01-01T08:03:15.737019Z", created_by: admin, revoked_at: null, secret: …}

POST /v1/erasures 201:
  One ticket:
    body: {item_id: ticket-2}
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
