// The binomial item-response model of the carriers study, with every carrier's score sampled.
data {
  int<lower=1> N;
  int<lower=1> K;
  array[K, N] int<lower=0> y;
  array[K, N] int<lower=0> n;
}
parameters {
  vector[N] theta;
  vector<lower=0>[K] alpha;
  vector[K] beta;
}
model {
  theta ~ normal(0, 1);
  alpha ~ lognormal(0, 1);
  beta ~ normal(0, 3);
  for (k in 1:K) {
    y[k] ~ binomial_logit(n[k], alpha[k] * theta + beta[k]);
  }
}
