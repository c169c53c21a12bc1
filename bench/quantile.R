# From file to coefficients in R: Rscript quantile.R conquer|quantreg FILE TAU, for quantile.py.
given <- commandArgs(TRUE)
file <- hdf5r::H5File$new(given[2], "r")
x <- sapply(c("x0", "x1", "x2", "x3"), function(name) file[[name]][])
y <- file[["y"]][]
tau <- as.numeric(given[3])
if (given[1] == "conquer") {
  found <- conquer::conquer(x, y, tau)$coeff
} else {
  found <- quantreg::rq.fit.pfn(cbind(1, x), y, tau)$coefficients
}
cat(sprintf('{"intercept": %.17g, "coef": [%s]}\n', found[1], paste(sprintf("%.17g", found[-1]), collapse = ", ")))
