// The fixed ordered probit of the factors study, with its priors, written as the Stan manual would.
data {
  int<lower=1> N;
  int<lower=1> K;
  matrix[N, K] x;
  array[N] int<lower=1, upper=3> y;
}
parameters {
  vector[K] beta;
  real mu;
  real alpha;
}
model {
  beta ~ normal(0, 1);
  mu ~ normal(0, 2);
  alpha ~ normal(0, 1);
  y ~ ordered_probit(x * beta, [mu, mu + exp(alpha)]');
}
