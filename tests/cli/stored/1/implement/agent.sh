#!/bin/sh
echo false >tests/new_test.sh
