# From file to answer in R: Rscript peers.R NAME FILE, for the jobs of terms.py.
given <- commandArgs(TRUE)
file <- hdf5r::H5File$new(given[2], "r")
read <- function(...) as.data.frame(sapply(c("x0", "x1", "x2", "x3", ...), function(name) file[[name]][], simplify = FALSE))
cores <- parallel::detectCores()
if (given[1] == "fixest") {
  fit <- fixest::feols(amount ~ x0 + x1 + x2 + x3 | g + h, read("amount", "g", "h"), vcov = "hetero", nthreads = cores)
} else {
  rows <- transform(read("event", "h"), h = factor(h))
  fit <- mgcv::bam(event ~ s(x0) + s(x1) + s(x2) + s(x3) + h, binomial, rows, discrete = TRUE, nthreads = cores)
}
print(head(coef(fit)))
