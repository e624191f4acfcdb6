module github.com/podberth/podberth/tools/instancetypes

go 1.26.0
