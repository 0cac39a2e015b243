"""scipy.stats, with distributions that take tensors."""

import sys

import scipy.stats

from . import multivariate, univariate
from .distributions import Distribution
from .wrapping import names_of

__getattr__, __dir__, __all__ = names_of(scipy.stats)

beta = univariate.Beta("beta")
binom = univariate.Binomial("binom")
chi2 = univariate.ChiSquared("chi2")
dirichlet = multivariate.Dirichlet("dirichlet")
expon = univariate.Exponential("expon")
gamma = univariate.Gamma("gamma")
laplace = univariate.Laplace("laplace")
lognorm = univariate.LogNormal("lognorm")
multivariate_normal = multivariate.MultivariateNormal("multivariate_normal")
norm = univariate.Normal("norm")
poisson = univariate.Poisson("poisson")
t = univariate.StudentT("t")

# In HIPS autograd each is a module, so its programs say `import autograd.scipy.stats.norm as norm`.
sys.modules.update(
    {f"{__name__}.{name}": item for name, item in vars().items() if isinstance(item, Distribution)}  # type: ignore[misc]
)
