# mgcv's linear predictor: Rscript smooths.R FILE FORMULA FAMILY, with the groups train and test.
given <- commandArgs(TRUE)
file <- hdf5r::H5File$new(given[1], "r+")
read <- function(group) as.data.frame(sapply(names(file[[group]]), function(name) file[[group]][[name]][], simplify = FALSE), stringsAsFactors = TRUE)
family <- list(linear = gaussian(), logistic = binomial(), poisson = poisson(), gamma = Gamma("log"))[[given[3]]]
train <- read("train")
fit <- mgcv::bam(as.formula(given[2]), family, train, discrete = TRUE, knots = list(hour = c(0, 24)))
file[["predicted"]] <- as.vector(predict(fit, read("test"), discrete = FALSE))
file$close_all()
