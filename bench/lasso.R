# glmnet's logistic path from a file: Rscript lasso.R FILE prints it, for lasso.py.
file <- hdf5r::H5File$new(commandArgs(TRUE)[1], "r")
fit <- glmnet::glmnet(t(file[["X"]][, ]), file[["y"]][], family = "binomial")
listed <- function(values) paste0("[", paste(sprintf("%.17g", values), collapse = ","), "]")
rows <- apply(as.matrix(fit$beta), 2, listed)
cat('{"lambda":', listed(fit$lambda), ',"coef":[', paste(rows, collapse = ","), "]}\n", sep = "")
